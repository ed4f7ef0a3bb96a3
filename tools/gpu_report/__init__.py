"""What tools/gpu-report runs. It needs only the standard library, so a broken qrt cannot stop it.

`plan` lists the steps, `runner` keeps each to its time, `inventory` describes the machine, and
`targets` and `report` write the results.
"""
