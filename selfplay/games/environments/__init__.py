"""What Gymnasium's and PettingZoo's environments share."""
