"""What makes a function public: keywords, errors, `__torch_function__` and exports."""
