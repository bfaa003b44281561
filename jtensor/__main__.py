"""`python -m jtensor`."""

from jtensor._compat.cli import main

if __name__ == "__main__":
    main()
