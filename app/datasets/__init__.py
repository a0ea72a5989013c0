"""The tables in CSV, Excel and JSON files, and e-mails, as rows that can be measured, changed and written back."""

from ._columns import Column, columns_of, is_blank
from ._files import TABLE_KINDS, Cell, DataFile, Table, read_data
from ._mail import MAIL_HEADER, MAIL_KINDS, mail_row, with_mail_dates_moved
