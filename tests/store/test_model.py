from support.faults import model


def test_the_archive_agrees_with_a_simple_model_whatever_is_done_to_it():
    assert model.run(steps=400, first_seed=1)["erasures"]
