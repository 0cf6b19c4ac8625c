"""What the paper takes as known, found from the labels: K, δ, the class shares and the worth of the weights."""
