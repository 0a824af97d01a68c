from interop._view cimport View
from interop.abi cimport ExchangeTable

cdef View borrow(ExchangeTable* table, object tensor)
cdef object hand_to(ExchangeTable* table, View view)
