"""Small array operations that know nothing of models or datasets."""
