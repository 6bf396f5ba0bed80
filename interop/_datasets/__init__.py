"""What the imports and exports of datasets are made of."""
