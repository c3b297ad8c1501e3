# Five photographs that ship with scikit-image.
name: photos
path: null
