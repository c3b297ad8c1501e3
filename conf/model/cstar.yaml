name: cstar
