import pytest

from support import needs

pytest.register_assert_rewrite("guests")


def pytest_configure(config):
    needs.uncaptured = config.pluginmanager.getplugin("capturemanager").global_and_fixture_disabled
