name: kmnist
path: null
resolution: null
