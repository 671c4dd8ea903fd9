"""The chances of point masses, which a hurdle model fits apart from the other responses."""
