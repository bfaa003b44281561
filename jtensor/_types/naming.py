"""Classes that print under PyTorch's name, since tutorials show `type(x)`."""


class NamedAsInPyTorch(type):
    def __repr__(cls) -> str:
        return super().__repr__().replace("'jtensor.", "'torch.", 1)
