"""`python -m jtensor`."""

from jtensor._command import main

if __name__ == "__main__":
    main()
