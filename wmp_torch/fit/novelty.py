def keep_reference(record, context):
    pass


def novelty_of(record):
    pass
