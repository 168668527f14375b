"""The entry point of `python -m asd`."""

from asd.cli import main

raise SystemExit(main())
