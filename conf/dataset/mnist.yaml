name: mnist
path: null
resolution: null
