"""From a file's cells to columns of the types that the models were trained on."""
