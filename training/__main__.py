"""`python -m training DATA` is `fraudscore train DATA`."""

import sys

from fraudscore.cli.main import main

sys.exit(main(["train", *sys.argv[1:]]))
