# Gaussian points for experiment=sets, labelled by their greatest distance; or an .npz of sets at path.
name: diameter
path: null
predict: null # classes or values; null goes by the labels
