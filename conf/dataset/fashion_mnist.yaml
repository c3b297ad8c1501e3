name: fashion_mnist
path: null
resolution: null
