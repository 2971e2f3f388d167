import torch

# As in every actor. Small networks gain nothing from threads, and lose much on a busy machine.
torch.set_num_threads(1)
