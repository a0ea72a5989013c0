"""Tells data that has gone wrong from data that has merely changed, by a profile of the runs that were accepted."""

from ._excerpt import Texts, beginnings, excerpt, figures_of, texts_of
from ._profile import widened
from ._surprises import surprises
from ._survey import Survey, files_to_read, surveys_of
