"""What runs in a worker: the pipeline, the batcher, the watcher, the log writer and metrics."""
