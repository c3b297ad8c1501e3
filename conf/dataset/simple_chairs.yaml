# Chairs made of boxes, built in code.
name: simple_chairs
path: null
