ARRANGE = "arrange"


def next_life(number):
    return None
