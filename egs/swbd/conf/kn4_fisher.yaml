# kn4, which run.sh trains on the Fisher text because of this name's ending.
base: kn4
