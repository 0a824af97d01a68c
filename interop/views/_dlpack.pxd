from interop.views._view cimport View
from interop.views.abi cimport ExchangeTable

cdef View borrow(ExchangeTable* table, object tensor)
cdef object hand_to(ExchangeTable* table, View view)
cdef View import_ready(object capsule, object ready, object home)
