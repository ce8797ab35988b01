"""Trans-dimensional random fields: whole-sentence models with a normaliser for each length."""
