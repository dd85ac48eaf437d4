"""`deeplab init`: a first config, fitted to the user's data and hardware."""
