"""From a data set to a trained model: splits, recipes, batches, the loss and baselines."""
