name: cnn # A U-Net, for maps between functions
