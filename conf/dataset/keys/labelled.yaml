# The keys that every labelled data set has. Null goes by the data. See docs/tables.md.
target: null # A table's column to predict
group: null # The column that says whose row it is; each value gets a sub-model
ignore: null # Columns to leave out
keep: null # Columns to use although they would be ignored, as counters are
categorical: null # Columns whose values are categories, exactly as written
missing: null # The marks of an empty cell, such as [NA,-200]
columns: null # The names of a table that has no header
predict: null # classes or values
scaling: null # Of inputs and targets: columns, shared (one factor, no shift) or none
shape: null # Makes images of rows of pixels: [height, width] or [height, width, channels]
channels: null # first or last, in an array or a row of pixels
decimal: null # point or comma
encoding: null # Of text that is neither Unicode nor Windows' western code page
