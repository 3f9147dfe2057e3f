from bertlab.byte_cache import ByteCache


def test_the_least_recently_used_entries_are_evicted_until_the_rest_fit():
    cache = ByteCache(10, len)
    for key in "abc":
        cache.put(key, b"123")
    assert cache.get("a") == b"123"
    cache.put("d", b"12345")
    assert cache.get_keys() == ["a", "d"] and cache.get("b") is None


def test_pinned_entries_and_the_last_min_count_stay_past_the_limit():
    cache = ByteCache(0, len, min_count=2)
    for key in "abcd":
        cache.put(key, b"123", is_pinned=key == "a")
    assert cache.get_keys() == ["a", "c", "d"]
