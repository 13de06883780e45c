"""The parent process of `fraudscore serve --workers N`."""

from uvicorn.supervisors import Multiprocess


class Supervisor(Multiprocess):
    """uvicorn's supervisor, without its copies of what only the workers should hold open."""

    def keep_subprocess_alive(self) -> None:
        """A worker's death then closes its pipe, which ends the wait for its answer to a ping."""
        for worker in self.processes:
            worker.child_conn.close()
        super().keep_subprocess_alive()

    def terminate_all(self) -> None:
        """The port then refuses new connections while the workers finish their requests."""
        for listener in self.sockets:
            listener.close()
        super().terminate_all()
