"""What the learner and the workers' networks both need of a GPU. These modules import PyTorch."""
