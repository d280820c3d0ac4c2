from llama_assay.commands import main

main()
