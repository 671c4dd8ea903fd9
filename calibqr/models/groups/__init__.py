"""The effects of groups, which are taken out before a method trains and put back afterwards."""
