"""The search itself: grid, goal, belief and the step loop. No ROS and no clocks."""
