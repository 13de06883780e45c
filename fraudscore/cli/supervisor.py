"""The parent process of `fraudscore serve --workers N`."""

from uvicorn.supervisors import Multiprocess


class Supervisor(Multiprocess):
    """uvicorn's supervisor, changed to close its own copies of the workers' pipes and sockets."""

    def keep_subprocess_alive(self) -> None:
        """Close the workers' ends of the pipes, so that a ping to a dead one fails at once."""
        for worker in self.processes:
            worker.child_conn.close()
        super().keep_subprocess_alive()

    def terminate_all(self) -> None:
        """Close the port first, so that it refuses connections while the workers finish."""
        for listener in self.sockets:
            listener.close()
        super().terminate_all()
