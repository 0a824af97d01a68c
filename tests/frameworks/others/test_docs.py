from ci import frameworks_table


def test_the_tables_match_the_adapters():
    page = frameworks_table.PAGE.read_text()
    assert page == frameworks_table.current_page(), "run `make frameworks-table`"
