from steeraudit.core.prompter import Prompter
from steeraudit.data import Task


def test_without_a_chat_template_the_system_message_is_the_first_line(model):
    phrasing = Task().phrasing.model_copy(update={"system": "Be brief."})
    text, end = Prompter.for_model(model.text, phrasing, chat=False).wrap(["Hello"])
    assert (text, text[:end]) == ("Be brief.\nHello\n", "Be brief.\nHello")
