# The settings that follow a user's table, and their values on other data. See docs/tables.md.
linear_base: ${oc.select:derived.table.linear_base,null}
partition: ${oc.select:derived.table.partition,disjoint}
group_weights: ${oc.select:derived.table.group_weights,null}
depth: ${oc.select:derived.table.depth,4}
loss: ${oc.select:derived.table.loss,null}
penalty: ${oc.select:derived.table.penalty,0.5}
weight_decay: ${oc.select:derived.table.weight_decay,null}
lr: ${oc.select:derived.table.lr,3e-3}
schedule: ${oc.select:derived.table.schedule,null}
batch_size: ${oc.select:derived.table.batch_size,32}
epochs: ${oc.select:derived.table.epochs,60}
val_size: ${oc.select:derived.table.val_size,0}
keep_best: ${oc.select:derived.table.keep_best,false}
best_by: ${oc.select:derived.table.best_by,null}
curve_points: ${oc.select:derived.table.curve_points,10}
