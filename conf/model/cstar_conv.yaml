name: cstar_conv
