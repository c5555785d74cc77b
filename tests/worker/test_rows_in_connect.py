"""The rows of --rows-topic, as Kafka Connect's own converter reads them for a sink."""

from tests.connect import as_a_sink_sees


def test_a_sink_gets_typed_rows_and_tombstones(shop, work):
    topic = f"{shop.group}-rows"
    shop.create()
    shop.send([{"id": "1", "items": {"tea": 7.2}}, {"id": "2", "items": {"jam": 1}}])
    work.drain(rows_topic=topic, top_k=2)
    shop.send([{"id": "2", "op": "cancel"}])
    work.drain(rows_topic=topic, top_k=2)
    tea, jam, gone = as_a_sink_sees(shop, topic, 3)
    assert tea.startswith('Struct{view=default,stream=default,rank=1,bundle=tea,items=["tea"],size=1,')
    assert ("utility=7.200000," in tea, "item_1=jam" in jam, gone) == (True, True, "null")
    keys = [message.key() for message in shop.read(topic)]
    assert keys[0] != keys[1] == keys[2]
