"""One of these fails on purpose, for coding_agent.py to mend."""

import unittest

from median import median


class MedianTest(unittest.TestCase):
    def test_an_odd_count(self) -> None:
        self.assertEqual(median([9, 1, 2]), 2)

    def test_an_even_count(self) -> None:
        self.assertEqual(median([4, 1, 2, 3]), 2.5)
