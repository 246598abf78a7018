"""The end-to-end scenarios succeed within their budgets of tool calls and response bytes."""

from tests.support.scenarios import SCENARIOS


def test_scenarios_take_at_most_14_calls_and_8000_bytes(odoo, get_agent, credential_type):
    usage = {}
    for scenario in SCENARIOS:
        agent = get_agent(scenario.user, credential_type)
        agent.call_count = agent.response_bytes = 0
        scenario.run(agent, odoo)
        assert agent.call_count <= scenario.max_calls, scenario.title
        usage[scenario.title] = (agent.call_count, agent.response_bytes)
    assert sum(call_count for call_count, _ in usage.values()) <= 14
    assert sum(byte_count for _, byte_count in usage.values()) <= 8_000, usage
