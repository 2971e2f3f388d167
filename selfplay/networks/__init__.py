"""Networks: their settings and modules, and running them forward."""
