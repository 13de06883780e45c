"""What a history and a trial add to `app.runtime.judge`. V1..V28 alone needs none of it."""
