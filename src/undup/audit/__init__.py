"""The two-gate duplicate guard, and the instruments that audit its boilerplate frames.

The package uses the terms of the study that it implements; docs/audit.md defines them. A *unit*
is an n-gram of words or characters. A *frame* is the set of units whose document frequency
reaches a share θ of a population. A pair *fires* when its Dice similarity reaches τ and its
*residue*, the number of shared units outside the frame, reaches r.
"""
