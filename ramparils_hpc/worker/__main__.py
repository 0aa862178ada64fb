import sys
from pathlib import Path

from .launch import main

sys.exit(main(Path(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])))
