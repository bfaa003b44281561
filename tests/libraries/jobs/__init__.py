"""Programs that say `import torch`, one for each library. None of them downloads anything."""
