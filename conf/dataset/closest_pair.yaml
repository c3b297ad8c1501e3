# Gaussian points for experiment=sets, labelled by their least distance; or an .npz of sets at path.
name: closest_pair
path: null
predict: null # classes or values; null goes by the labels
